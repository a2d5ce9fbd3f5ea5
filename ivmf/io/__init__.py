"""Reading and writing files. Import the modules by name: most of them load pandas."""
