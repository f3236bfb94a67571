//! The stack that implements skip connections, for shapes, tensors and ONNX value names alike.

const EMPTY_STACK_MESSAGE: &str = "a branch was pushed";

/// The values saved by `Layer::PushBranch`. The layer list must push before it swaps or pops.
pub(crate) struct BranchStack<T> {
    branches: Vec<T>,
}

impl<T: Clone> BranchStack<T> {
    /// Creates an empty stack.
    pub(crate) fn new() -> Self {
        Self { branches: Vec::new() }
    }

    /// Saves a copy of `current`, and returns `current`.
    pub(crate) fn push(&mut self, current: T) -> T {
        self.branches.push(current.clone());
        current
    }

    /// Replaces the top branch with `current`, and returns that branch.
    pub(crate) fn swap(&mut self, current: T) -> T {
        std::mem::replace(self.branches.last_mut().expect(EMPTY_STACK_MESSAGE), current)
    }

    /// Removes and returns the top branch.
    pub(crate) fn pop(&mut self) -> T {
        self.branches.pop().expect(EMPTY_STACK_MESSAGE)
    }
}
