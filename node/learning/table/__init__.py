"""Tables without code: one description of the columns, by which every site encodes its file."""
