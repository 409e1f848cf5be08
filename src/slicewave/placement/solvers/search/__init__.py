"""The default solver: beam search with a look-ahead bound, repeated with wider beams within a work budget."""
