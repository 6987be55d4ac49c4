"""Tell from the data alone whether the best mix is settled."""
