"""The templates of the HTML report. As a package, they are installed with it."""
