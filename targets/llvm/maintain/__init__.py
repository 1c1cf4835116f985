"""The maintainer's tool that makes the tables. Nothing at run time imports it."""
