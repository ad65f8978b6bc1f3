"""Ridge regression of a plain table, in closed form.

With independent rows and no nuisance columns, one Gram matrix gives the same fit as the general
route, without its orthonormal basis: that of the columns if the table is tall, else of the rows.
"""
