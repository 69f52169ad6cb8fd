"""Builders of input files for several test modules."""

import io

import geopandas as gpd
import openpyxl
import shapely

VALUES = [9.5, 1.5, 8.5, 2.5]


def write_workbook(*sheets, active=0, hidden=()):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets:
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.active = active
    workbook.save(buffer)
    return buffer.getvalue()


def create_layer(crs="EPSG:4326", **fields):
    boxes = [shapely.box(index, 0, index + 1, 1) for index in range(4)]
    return gpd.GeoDataFrame({"x": VALUES, **fields}, geometry=boxes, crs=crs)
