"""The paper's other statements, and the reproduction of its experiment."""
