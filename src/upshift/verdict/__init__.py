"""The verdict, its patch, and the proof that the patch is what was tested."""
