"""Plumbing that the studies and the workbook share: files, tables, devices and compiled code."""
