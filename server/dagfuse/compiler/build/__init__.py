"""One walk in evaluation order, which records nodes, edges and barriers."""
