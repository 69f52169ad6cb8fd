"""Geometries, rasters and connectivity graphs.

`graphs` converts a `connectivity` argument to edges, which are pairs of row indices. It uses `adjacency` for matrices,
`edge_lists` for pairs, `graph_ids` to match ids to rows, and `geometry` for shapes that touch.

`rasters` converts an image to a table, with a row for each cell and a column for each band. For xarray input, it uses
`raster_dimensions` to find the spatial dimensions, and `cf_decoding` to apply the CF (Climate and Forecast) attributes.
"""
