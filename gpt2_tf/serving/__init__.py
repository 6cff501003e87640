"""A SavedModel for TF Serving: text in and text out, with everything between them in the graph."""
