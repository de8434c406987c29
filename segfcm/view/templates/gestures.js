// Mouse, touch and keyboard on a plane. They change `state`, and then call `update`.

const MOST_PIXELS_A_VOXEL = 64, WHEEL_A_SLICE = 50, CLICK_SLACK = 4;

/** Put the crosshair on a voxel, and bring that into view in every plane. */
function placeCursor(state, planes, voxel) {
  Object.assign(state, { cursor: voxel, placed: true });
  for (const plane of planes.filter((each) => each.visible)) {
    const { x, y } = plane.spotOf(voxel), { clientWidth, clientHeight } = plane.stage;
    if (x < 0 || x > clientWidth) state.focus[plane.columnAxis] = voxel[plane.columnAxis] + 0.5;
    if (y < 0 || y > clientHeight) state.focus[plane.rowAxis] = voxel[plane.rowAxis] + 0.5;
  }
}

function showSlice(plane, index) {
  const { cursor, focus } = plane.state;
  cursor[plane.axis] = clamp(index, 0, plane.count - 1);
  focus[plane.axis] = cursor[plane.axis] + 0.5;
}

/** Zoom by `factor`, and bring what lay at the spot `from` to the spot `to`. */
function zoomAndPan(plane, factor, from, to = from) {
  const { state, stage } = plane, held = plane.pointAt(from, state.focus);
  const voxelWidth = state.fit * Math.hypot(...plane.placement.slice(0, 2));
  state.zoom = clamp(state.zoom * factor, 1, Math.max(MOST_PIXELS_A_VOXEL / voxelWidth, 4));
  const middle = plane.pointAt({ x: stage.clientWidth / 2, y: stage.clientHeight / 2 }, state.focus);
  const target = plane.pointAt(to, state.focus);
  state.focus = middle.map((at, axis) => at + held[axis] - target[axis]);
}

function listenToPointers(plane, planes, update) {
  const { stage, state } = plane, pressed = new Map();
  let dragged = false;
  const spotOf = (event) => {
    const box = stage.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
  };
  const apart = (one, other) => Math.hypot(one.x - other.x, one.y - other.y);
  const between = (one, other) => ({ x: (one.x + other.x) / 2, y: (one.y + other.y) / 2 });
  const pick = (spot) => {
    const voxel = plane.voxelAt(spot);
    if (voxel) placeCursor(state, planes, voxel);
  };

  stage.onpointerdown = (event) => {
    if (event.button !== 0) return;
    stage.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, spotOf(event));
    dragged = pressed.size > 1;
  };
  stage.onpointermove = (event) => {
    const spot = spotOf(event), last = pressed.get(event.pointerId);
    state.pointer = event.pointerType === "touch" ? null : { plane, spot };
    if (last && (dragged || apart(spot, last) > CLICK_SLACK)) {
      const other = [...pressed.values()].find((each) => each !== last);
      if (other) {
        const factor = apart(spot, other) / apart(last, other) || 1;
        zoomAndPan(plane, factor, between(last, other), between(spot, other));
      } else if (state.zoom > 1) zoomAndPan(plane, 1, last, spot);
      else pick(spot);
      pressed.set(event.pointerId, spot);
      dragged = true;
    }
    update();
  };
  stage.onpointerup = (event) => {
    if (pressed.delete(event.pointerId) && !dragged) pick(spotOf(event));
    update();
  };
  stage.onpointercancel = (event) => pressed.delete(event.pointerId);
  stage.onpointerleave = () => {
    state.pointer = null;
    update();
  };

  let turned = 0;
  stage.addEventListener("wheel", (event) => {
    const distance = event.deltaY * (event.deltaMode ? WHEEL_A_SLICE : 1), step = Math.sign(distance);
    if (event.ctrlKey || event.metaKey) { // A pinch on a trackpad arrives this way too.
      zoomAndPan(plane, Math.exp(-clamp(distance, -25, 25) / 100), spotOf(event));
    } else {
      // The page scrolls where no slice is left, and in a narrow window until the plane is clicked.
      const next = plane.index + step, fillsPage = planes.some((each) => !each.visible);
      if (!step || next < 0 || next >= plane.count) return;
      if (fillsPage && document.activeElement !== stage) return;
      // A trackpad sends many short turns, which add up to one slice.
      turned = Math.sign(turned) === step ? turned + distance : distance;
      if (Math.abs(turned) >= WHEEL_A_SLICE) {
        showSlice(plane, next);
        turned = 0;
      }
    }
    event.preventDefault();
    update();
  }, { passive: false });
}

function listenToKeys(plane, planes, update) {
  const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const pages = { PageUp: -1, PageDown: 1 }, { state, grid } = plane;
  plane.stage.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const length = event.shiftKey ? 10 : 1;
    if (event.key in arrows) {
      // Of the two axes of the slice, take the one that runs most nearly the arrow's way.
      const [x, y] = arrows[event.key], step = plane.matrix.inverse().transformPoint({ x, y, w: 0 });
      const [axis, along] = Math.abs(step.x) > Math.abs(step.y)
        ? [plane.columnAxis, step.x] : [plane.rowAxis, step.y];
      const index = clamp(state.cursor[axis] + length * Math.sign(along), 0, grid.shape[axis] - 1);
      placeCursor(state, planes, state.cursor.with(axis, index));
    } else if (event.key in pages && plane.axis !== null) {
      showSlice(plane, plane.index + length * pages[event.key]);
    } else return;
    state.pointer = null;
    event.preventDefault();
    update();
  };
}
