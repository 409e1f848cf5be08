"""Charts and tables, and the HTML report that shows them.

`placement`, `routing` and `plan` each build the `Page` for one job's result, and `page` writes it.
"""
