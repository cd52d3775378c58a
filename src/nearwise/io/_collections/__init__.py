"""Search collections: documents, queries, and the judgements that link them."""
