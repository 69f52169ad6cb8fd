"""The rules that decide which columns are clustered, and as which type.

`selection` combines the user's arguments with the rules. `metadata_columns` detects identifiers, timestamps and free
text, using `keys` for names and integer sequences. `exporters` lists the columns that survey tools add. `missing_codes`
detects undeclared codes such as 99, `constants` the columns with one value, and `context_columns` years and locations.
`rating_scales` finds the scales of ratings, using `scale_words`, and `abundances` recognizes tables of species.
"""
