"""Map layers: GeoPackage, shapefile, GeoJSON and GeoParquet. `layer` holds one in memory, whatever its format."""
