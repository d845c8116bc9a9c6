"""Result files and the model file."""
