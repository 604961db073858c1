"""Read any table, in the format and with the headings that its authors chose."""
