"""Import pairs, labels, runs and test collections. Every importer stores its rows through `staging`."""
