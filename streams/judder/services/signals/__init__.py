"""The signal page: from the options in its URL to the curves and readings that it shows.

1. ``options`` has the URL's parameters, and ``axes`` converts its positions between units.
2. ``windows`` finds the stored windows of one of the sensor's ``streams``, and ``selection``
   applies the options to that search.
3. ``scene`` computes their traces, and ``curves`` converts those to points or CSV.
4. ``peaks`` reads one spectrum, ``cursor`` compares a line in two, and ``readings`` tabulates both.
5. ``chart`` assembles the page's data.
"""
