"""The rules that choose the number of factors, a penalty's strength and the samples' weights."""
