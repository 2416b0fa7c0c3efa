"""A function as a graph that can be edited. `editing` has the public class."""
