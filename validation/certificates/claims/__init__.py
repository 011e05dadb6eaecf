"""Claims: inequalities among a certificate's quantities, which are parsed and never run as code."""
