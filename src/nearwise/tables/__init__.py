"""Tables, the kinds of their columns, and the encoding that turns them into features."""
