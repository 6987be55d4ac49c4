"""Structs, the disk cache, random streams, and the translation of graphs into scalar code.

All use of other libraries' private APIs is in this package.
"""
