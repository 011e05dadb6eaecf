"""What an expert would write without lpmdp. These scripts assume uniform weights, and prove nothing."""
