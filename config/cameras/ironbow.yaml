# Any camera that sends the iron false-color palette.
palette: iron
