"""The pages and the HTTP API of `judder serve`, and the template of `judder report`."""
