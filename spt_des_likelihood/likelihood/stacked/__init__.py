"""The mass calibration from average matter profiles, of Singh et al. See docs/average-profiles.md."""
