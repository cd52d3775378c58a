"""One clean record for each thing in a list, kept up to date as records come and go."""
