"""The form for a machine's settings.

`fields` lists its inputs. `drafts` fills them from a machine's table, and `parsing` converts their
texts back. `messages` describes errors and changes with the inputs' labels, and `previews` shows
what follows from a draft. The browser adds and removes rows itself, and posts all texts without
leaving the page, so a refusal cannot lose them.
"""
