"""The REST API and the review page. It requires the extra `serve`."""
