"""Reports for people: HTML pages from Jinja2 templates, tables, figures and the methods paragraph.

`evaluate` and `plan` are defined here because the objects that they return write reports. `singlepixel.evaluation`
does their computation.
"""
