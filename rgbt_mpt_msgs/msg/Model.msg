# The files of a model directory that tracking needs. No files means: use no student.
ModelFile[] files
# SHA-256 over the files' names and data, in hexadecimal.
string digest
