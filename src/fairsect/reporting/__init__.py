"""What the reports of several analyses share: wording, sections, suppression and output formats."""
