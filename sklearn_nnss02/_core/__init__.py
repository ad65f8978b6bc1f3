"""What every family needs: compilation, input checks, threads and safe fitting."""
