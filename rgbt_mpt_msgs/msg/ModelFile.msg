string name
uint8[] data
