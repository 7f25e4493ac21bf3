"""Store, serve and delete the images, stylesheets and fonts of pages and results."""
