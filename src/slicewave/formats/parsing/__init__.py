"""What all readers share: read options, file contents, header aliases, and numbers with units."""
