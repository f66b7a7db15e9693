//! Routes coding-agent jobs across vendor CLIs.
