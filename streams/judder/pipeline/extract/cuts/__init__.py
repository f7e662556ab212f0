"""Cut detection and tool monitoring (wear, breakage and chatter), for machine tools only."""
