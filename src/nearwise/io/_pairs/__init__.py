"""Files that name rows by their ids: pairs, triplets, known links and taught answers."""
