"""Readers for workbooks, and for the formats that declare their layout and types."""
