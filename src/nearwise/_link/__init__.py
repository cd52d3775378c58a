"""Linking the records of two tables, and finding the duplicates in one."""
