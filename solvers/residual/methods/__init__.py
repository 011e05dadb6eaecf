"""The minimisers, one in each file. `minimizers.py` beside this folder lists them."""
