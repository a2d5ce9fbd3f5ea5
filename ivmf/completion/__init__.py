"""Estimating the one true value inside each cell, and the values of missing cells.

A fit has four stages, and each imports only those before it. docs/architecture.md follows a call.

    read      data/            user input to cells by position
    decide    choices/         every automatic decision, with its reason
    solve     factor_model/, mixture_model/, penalised/
    predict   predictions.py, recommending/

The function of a stage is in the ``__init__.py`` of its package, and estimators/ calls them in
turn. A *line* is a row or a column, and *rank* is that of a matrix. Arrays by row or by column end
with an entry for an *unseen* one, which serves any label that the fit did not have.
"""
