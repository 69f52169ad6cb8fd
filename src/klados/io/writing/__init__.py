"""Write a table with added columns and no changed cell. `output` is the entry point for every format."""
