"""One exam's analysis: the request, the steps, the numbers, and its folder."""
