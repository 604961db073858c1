"""Published fits to the abundance of halos: one file for each, with its valid range."""
