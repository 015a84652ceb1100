"""What every part uses: errors, files, YAML documents, units and the Docker engine."""
