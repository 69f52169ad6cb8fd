"""Workbooks. Calamine parses xlsx, xls and ods; `xlsx_xml` and `ods_xml` supply what it does not report."""
