"""One reader for each format of file. `recognise` chooses among them."""
